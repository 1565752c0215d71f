"""Which config is best, when runs are noisy and seeds are dear?"""
