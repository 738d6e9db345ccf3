// Guards the buttons that cancel or run a request against a click that was not meant.

// The second click of a double click may land on the next page, or on a button that has changed.
document.addEventListener("click", (event) => {
  const isAction = event.target instanceof Element && event.target.closest("form[method=post]");
  if (isAction && event.detail > 1) event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLFormElement && event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
