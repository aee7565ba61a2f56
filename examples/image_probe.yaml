# Does an image encoder add to the record? The simulated slides show a risk that no row does.
# With data.image_risk=0 they show none. Needs the `foundation` and `imaging` extras.
task: os_lung
data: {use: simulated, cancer: lung, subjects: 600, images: true, image_risk: 0.8}
evidence: [ehr+pathology]
images: {thumbnails: 0, tiles: 1, radiology: 0}
model:
  - {use: probe/sentence-transformers/all-MiniLM-L6-v2, name: text}
  - {use: probe/sentence-transformers/all-MiniLM-L6-v2, name: text_and_images, image_model: facebook/dinov2-small}
