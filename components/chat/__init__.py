"""The Chat tab. `tab.py` builds it, and `chat.js` draws it."""
