"""The models that a workspace uses: finding, fetching, loading and training them."""
