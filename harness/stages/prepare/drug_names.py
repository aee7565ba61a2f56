"""One name for each anticancer drug, so that a brand is not taken for a change of treatment."""

import re

_OTHER_NAMES = {
    "abemaciclib": "verzenio verzenios",
    "afatinib": "gilotrif giotrif",
    "alectinib": "alecensa",
    "alpelisib": "piqray",
    "anastrozole": "arimidex anastrazole",
    "atezolizumab": "tecentriq",
    "bevacizumab": "avastin",
    "capecitabine": "xeloda",
    "carboplatin": "paraplatin carboplatinum",
    "cetuximab": "erbitux",
    "cisplatin": "platinol cisplatinum cddp",
    "crizotinib": "xalkori",
    "cyclophosphamide": "cytoxan endoxan",
    "docetaxel": "taxotere",
    "doxorubicin": "adriamycin",
    "durvalumab": "imfinzi",
    "epirubicin": "ellence pharmorubicin",
    "eribulin": "halaven",
    "erlotinib": "tarceva",
    "etoposide": "vepesid vp-16",
    "everolimus": "afinitor",
    "exemestane": "aromasin",
    "fluorouracil": "adrucil 5-fu 5fu 5-fluorouracil",
    "fulvestrant": "faslodex",
    "gefitinib": "iressa",
    "gemcitabine": "gemzar",
    "goserelin": "zoladex",
    "ipilimumab": "yervoy",
    "irinotecan": "camptosar",
    "lapatinib": "tykerb tyverb",
    "letrozole": "femara",
    "leuprolide": "lupron leuprorelin",
    "liposomal doxorubicin": "doxil caelyx",
    "nab-paclitaxel": "abraxane",
    "niraparib": "zejula",
    "nivolumab": "opdivo",
    "olaparib": "lynparza",
    "osimertinib": "tagrisso",
    "oxaliplatin": "eloxatin",
    "paclitaxel": "taxol",
    "palbociclib": "ibrance",
    "pembrolizumab": "keytruda",
    "pemetrexed": "alimta",
    "pertuzumab": "perjeta",
    "ribociclib": "kisqali",
    "tamoxifen": "nolvadex",
    "temozolomide": "temodar temodal tmz",
    "topotecan": "hycamtin",
    "trastuzumab": "herceptin",
    "trastuzumab deruxtecan": "enhertu t-dxd",
    "trastuzumab emtansine": "kadcyla t-dm1",
    "vinorelbine": "navelbine",
}
_GENERIC = {other: generic for generic, others in _OTHER_NAMES.items() for other in others.split()}
_SALTS = {"acetate", "citrate", "disodium", "ditosylate", "hcl", "hydrochloride", "mesylate", "sulfate", "tartrate"}


def common_name(written: str) -> str:
    """The distinct words of a drug's name, in order of the alphabet, with brands as generics and without salts."""
    words = re.findall(r"\w+(?:-\w+)*", written.lower())
    generic = " ".join(_GENERIC.get(word, word) for word in words if word not in _SALTS)
    return " ".join(sorted(set(generic.split())))
