// Streamlit adds a step to the browser's history for every change to the URL. A page fills in its defaults as it opens,
// so Back would never get past it. Here only a change of page is a step.
history.pushState = (state, title, url) => {
    const samePage = new URL(url, location).pathname === location.pathname;
    History.prototype[samePage ? "replaceState" : "pushState"].call(history, state, title, url);
};
