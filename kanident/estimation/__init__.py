"""What fitting any model needs: preparing the rows, least squares, batching and diagnostics."""
