"""A masked-language transformer over CLEVR-like scenes (del Rio et al. 2025)."""
