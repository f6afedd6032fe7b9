"use strict";

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

one("#copy").addEventListener("click", async () => {
  const text = one("#statement p");
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(text.textContent);
  } catch {
    // A page that is served over plain HTTP has no navigator.clipboard.
    text.parentElement.open = true;
    getSelection().selectAllChildren(text);
    isCopied = document.execCommand("copy");
  }
  one("#copied").textContent = isCopied ? "Copied." : "The browser would not copy. The text is selected below.";
});
