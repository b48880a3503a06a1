"""The Compare tab. `tab.py` builds it, and `compare.js` draws it."""
