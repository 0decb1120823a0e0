"""The dashboard's server. Start it with `workbench dashboard`, or with `streamlit run` on this file."""

import streamlit as st
from starlette.middleware import Middleware

from workbench.dashboards import navigation
from workbench.dashboards.guard import Guard

app = st.App(navigation.show, middleware=[Middleware(Guard)])
