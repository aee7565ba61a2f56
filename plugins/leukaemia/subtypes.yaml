# Every name that is understood. Letter case and runs of spaces aside, a name must be written as it is here.

subtypes:                         # the common name, then its other spellings
  BCL2/MYC: []
  BCR::ABL1: [Ph, Ph-pos, BCR-ABL1, BCR/ABL, t(9;22)]
  BCR::ABL1-like: [Ph-like, BCR-ABL1-like]
  CDX2/UBTF: []
  CEBP: []
  Control: []                     # ALLIUM's class for blood cells without leukaemia
  DUX4-r: [DUX4, DUX4-ERG]
  ETV6::RUNX1: [ETV6-RUNX1, t(12;21)]
  ETV6::RUNX1-like: [ETV6-RUNX1-like]
  high hyperdiploid: [Hyperdiploid, HeH]
  HLF: [TCF3::HLF, TCF3-HLF]
  iAMP21: []
  IKZF1 N159Y: []
  KMT2A-r: [KMT2A, KMT2A Group, 11q23/MLL, ALL1/AF4]
  low hyperdiploid: []
  low hypodiploid: []
  MEF2D-r: [MEF2D]
  near haploid: []
  NUTM1-r: [NUTM1]
  PAX5 P80R: []
  PAX5alt: []
  T-ALL: []
  TCF3::PBX1: [TCF3-PBX1, E2A/PBX1, t(1;19)]
  ZNF384-r: [ZNF384, ZNF384 Group]

# As a true label, the subtype is unknown. As a call, the tool made none.
none: [B-other, unknown, no_class, Unclassified, Unassigned, NA, N/A]

# Scores of whole families of subtypes, which are left out.
families: [aneuploidy, ph-group, ETV6-group, High Sig, Ph Group, ETV6-RUNX1 Group, B-ALL]
