"""The references of the methods text, by their in-text citations."""

REFERENCES = {
    "Allen et al., 2014": "Allen GI, Grosenick L, Taylor J (2014). A generalized least-square "
    "matrix decomposition. Journal of the American Statistical Association 109:145–159. "
    "doi:10.1080/01621459.2013.852978",
    "Dale et al., 2000": "Dale AM, Liu AK, Fischl BR, et al. (2000). Dynamic statistical "
    "parametric mapping: combining fMRI and MEG for high-resolution imaging of cortical activity. "
    "Neuron 26:55–67. doi:10.1016/S0896-6273(00)81138-1",
    "de Cheveigné and Simon, 2008": "de Cheveigné A, Simon JZ (2008). Denoising based on spatial "
    "filtering. Journal of Neuroscience Methods 171:331–339. doi:10.1016/j.jneumeth.2008.03.015",
    "Desikan et al., 2006": "Desikan RS, et al. (2006). An automated labeling system for "
    "subdividing the human cerebral cortex on MRI scans into gyral based regions of interest. "
    "NeuroImage 31:968–980. doi:10.1016/j.neuroimage.2006.01.021",
    "Feng et al., 2025": "Feng Z, Guan C, Sun Y (2025). Block-Champagne: a novel Bayesian "
    "framework for imaging extended E/MEG source. IEEE Transactions on Medical Imaging. "
    "doi:10.1109/TMI.2025.3642620",
    "Fischl et al., 1999": "Fischl B, Sereno MI, Tootell RBH, Dale AM (1999). High-resolution "
    "intersubject averaging and a coordinate system for the cortical surface. Human Brain Mapping "
    "8:272–284",
    "Gramfort et al., 2013": "Gramfort A, Luessi M, Larson E, et al. (2013). MEG and EEG data "
    "analysis with MNE-Python. Frontiers in Neuroscience 7:267. doi:10.3389/fnins.2013.00267",
    "Maris and Oostenveld, 2007": "Maris E, Oostenveld R (2007). Nonparametric statistical testing "
    "of EEG- and MEG-data. Journal of Neuroscience Methods 164:177–190. "
    "doi:10.1016/j.jneumeth.2007.03.024",
    "Mölder et al., 2021": "Mölder F, Jablonski KP, Letcher B, et al. (2021). Sustainable data "
    "analysis with Snakemake. F1000Research 10:33. doi:10.12688/f1000research.29032.2",
    "Pascual-Marqui et al., 2011": "Pascual-Marqui RD, et al. (2011). Assessing interactions in "
    "the brain with exact low-resolution electromagnetic tomography. Philosophical Transactions of "
    "the Royal Society A 369:3768–3784. doi:10.1098/rsta.2011.0081",
    "Särelä and Valpola, 2005": "Särelä J, Valpola H (2005). Denoising source separation. Journal "
    "of Machine Learning Research 6:233–272",
    "Smyth, 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing "
    "differential expression in microarray experiments. Statistical Applications in Genetics and "
    "Molecular Biology 3, article 3. doi:10.2202/1544-6115.1027",
    "Taulu and Kajola, 2005": "Taulu S, Kajola M (2005). Presentation of electromagnetic "
    "multichannel data: the signal space separation method. Journal of Applied Physics 97:124905. "
    "doi:10.1063/1.1935742",
    "Taulu and Simola, 2006": "Taulu S, Simola J (2006). Spatiotemporal signal space separation "
    "method for rejecting nearby interference in MEG measurements. Physics in Medicine and "
    "Biology 51:1759–1768. doi:10.1088/0031-9155/51/7/008",
    "Van Veen et al., 1997": "Van Veen BD, van Drongelen W, Yuchtman M, Suzuki A (1997). "
    "Localization of brain electrical activity via linearly constrained minimum variance spatial "
    "filtering. IEEE Transactions on Biomedical Engineering 44:867–880. doi:10.1109/10.623056",
    "Winkler et al., 2014": "Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). "
    "Permutation inference for the general linear model. NeuroImage 92:381–397. "
    "doi:10.1016/j.neuroimage.2014.01.060",
}


def list_cited_references(text: str) -> list[str]:
    return [reference for citation, reference in REFERENCES.items() if citation in text]
