// Streamlit adds a step to the browser's history for every change to the URL. A page fills in its defaults as it opens,
// so Back would never get past it. Here only a change of page is a step.
if (history.pushState === History.prototype.pushState) {
    // Streamlit writes the next page's selection before it changes the path, so note what the page being left showed.
    let left = null;
    addEventListener("click", (event) => event.target.closest("a") && (left = location.href), true);
    history.pushState = (state, title, url) => {
        if (new URL(url, location).pathname === location.pathname) return history.replaceState(state, title, url);
        if (left && new URL(left).pathname === location.pathname) history.replaceState(history.state, "", left);
        left = null;
        History.prototype.pushState.call(history, state, title, url);
    };
}
