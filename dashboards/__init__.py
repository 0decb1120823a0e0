"""Streamlit pages and Altair charts. They show what SQL and the jobs compute, and hold no analysis."""
