// `page.css` shows the fold's body while this button is expanded.

const title = part("fold-title");
title.textContent = props.title;
title.onclick = () => title.setAttribute("aria-expanded", title.getAttribute("aria-expanded") === "false");
