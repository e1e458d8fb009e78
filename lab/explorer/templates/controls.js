// The controls are the page's only state: each part is drawn from them alone.
const SHOW = { pixel: showPixel, training: showTraining, hsic: showHsic };
const sections = [...document.querySelectorAll("section")];
const controls = [...document.querySelectorAll("input, select")];

function setControls(settings) {
  for (const control of controls.filter(({ id }) => id in settings)) {
    const value = settings[control.id];
    if (control.options) {
      // A page that was written anew may no longer offer a lambda that the tab remembers.
      const option = [...control.options].find((each) => each.value === value || Number(each.value) === value);
      if (option) option.selected = true;
    } else control.value = value;
  }
}

// After Back, a browser refills controls at a moment of its own and fires no event. So they have autocomplete="off",
// and the page keeps their values itself, for this tab only.
const STORAGE_KEY = `kneekit explorer ${location.pathname}`;

function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // storage is switched off, so the page opens at its defaults
  }
}

function update(section) {
  SHOW[section.id]();
  const settings = Object.fromEntries(controls.map(({ id, value }) => [id, value]));
  withStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify(settings)));
}

function restore() {
  setControls(withStorage((storage) => JSON.parse(storage.getItem(STORAGE_KEY))) ?? {});
  sections.forEach(update);
}

/** Scrolls as little as shows a part's charts and controls together, if the window can hold them. */
function reveal(section, evenIfTooTall = false) {
  const view = section.querySelector(".view");
  if (evenIfTooTall || view.offsetHeight <= innerHeight) view.scrollIntoView({ block: "nearest" });
}

function onClick(element, act) {
  element.addEventListener("click", (event) => {
    const section = element.closest("section");
    act(event);
    update(section);
    reveal(section, !element.closest(".view"));
  });
}

for (const section of sections) {
  section.addEventListener("input", () => update(section));
  section.addEventListener("change", () => reveal(section)); // not on "input", which would scroll under a dragging hand
}
for (const button of document.querySelectorAll("[data-settings]")) {
  onClick(button, () => {
    pause();
    setControls(JSON.parse(button.dataset.settings));
  });
}
onClick($("band"), movePoint);
onClick($("play"), togglePlay);
onClick($("swap"), swapLabels);
$("step").addEventListener("input", pause);
addEventListener("resize", () => sections.forEach(update));
addEventListener("pagehide", pause);
addEventListener("pageshow", restore);
restore();
