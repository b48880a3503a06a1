"""The Token surprise tab. `tab.py` builds it, and `surprise.js` draws it."""
