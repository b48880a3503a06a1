"""The Files tab. `tab.py` builds it, and `files.js` draws it."""
