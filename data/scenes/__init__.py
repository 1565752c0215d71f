"""CLEVR-like scenes: layouts, renderings, colours and CLEVR's file layout."""
