// The light or dark theme follows the system until the user chooses one. The choice is kept in a
// cookie, which unlike local storage is shared by every port that `toki ui` may listen on.

{
  const root = document.documentElement;
  const chosen = /(?:^|; )toki-theme=(light|dark)/.exec(document.cookie)?.[1];
  if (chosen) root.dataset.theme = chosen;

  document.addEventListener("click", ({ target }) => {
    if (!(target instanceof Element && target.closest("#theme"))) return;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
    document.cookie = `toki-theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
  });
}
