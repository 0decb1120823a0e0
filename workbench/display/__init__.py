"""Results as pictures and HTML, shared by notebooks, reports and the dashboard."""
