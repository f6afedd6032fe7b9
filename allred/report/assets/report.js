"use strict";

for (const box of document.querySelectorAll(".switches input")) {
  const show = () => {
    for (const dots of document.querySelectorAll(`.dots[data-class="${box.value}"]`)) {
      dots.style.display = box.checked ? "" : "none";
    }
  };
  box.addEventListener("change", show);
  addEventListener("pageshow", show); // a browser may restore the ticks on reloading
}

for (const field of document.querySelectorAll(".zoomable")) {
  const picture = field.querySelector("svg");
  const view = picture.viewBox.baseVal;
  const { width, height } = view;
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

  function moveTo(x, y) {
    view.x = clamp(x, 0, width - view.width);
    view.y = clamp(y, 0, height - view.height);
  }

  // What lies under the pointer, or in the centre, stays where it is.
  function zoomBy(factor, pointer) {
    const frame = picture.getBoundingClientRect();
    const across = pointer ? (pointer.clientX - frame.left) / frame.width : 0.5;
    const down = pointer ? (pointer.clientY - frame.top) / frame.height : 0.5;
    const x = view.x + across * view.width;
    const y = view.y + down * view.height;
    const zoom = clamp((factor * width) / view.width, 1, 4.1);
    view.width = width / zoom;
    view.height = height / zoom;
    moveTo(x - across * view.width, y - down * view.height);
    field.style.setProperty("--zoom", zoom);
    field.classList.toggle("zoomed", zoom > 1.01);
  }

  for (const button of field.querySelectorAll("button")) {
    button.addEventListener("click", () => zoomBy(Number(button.dataset.zoom)));
  }
  picture.addEventListener("dblclick", (event) => zoomBy(view.width < width / 3.9 ? 0 : 2, event));
  picture.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // plain scrolling moves the page
    event.preventDefault();
    zoomBy(Math.exp(-clamp(event.deltaY, -40, 40) / 100), event);
  }, { passive: false });

  let grip = null;
  picture.addEventListener("pointerdown", (event) => {
    grip = { x: view.x, y: view.y, event };
    picture.setPointerCapture(event.pointerId);
  });
  picture.addEventListener("lostpointercapture", () => (grip = null));
  picture.addEventListener("pointermove", (event) => {
    if (!grip) return;
    const step = view.width / picture.clientWidth;
    moveTo(
      grip.x - (event.clientX - grip.event.clientX) * step,
      grip.y - (event.clientY - grip.event.clientY) * step,
    );
  });
}
