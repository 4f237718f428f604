"""The Streamlit components from which the pages are built."""
