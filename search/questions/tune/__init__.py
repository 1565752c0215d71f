"""Does a parameter matter, once the others are tuned for each of its values?"""
