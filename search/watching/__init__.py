"""The live page of `gensweep watch`. It only reads the store.

`viewer.py` turns the page's address into its parts, `server.py` serves them, and `page.js` puts
those that have changed in their places. This layer may import `results` and those below it.
"""
