"""Streamlit pages. They show what SQL and the jobs compute, and hold no analysis."""
