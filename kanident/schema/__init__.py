"""The types that users see, and the errors. They hold no behaviour."""
