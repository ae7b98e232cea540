"use strict";
// The pages' behaviour, which each asks for by data attributes.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const press = (chosen, group) => group.forEach((item) => item.setAttribute("aria-pressed", item === chosen));
const isPressed = (element) => element.getAttribute("aria-pressed") === "true";

// data-lights lists the data-ids that a click picks out. A second click lets them go.
function light(source) {
  const ids = new Set(source ? source.dataset.lights.split(" ") : []);
  press(source, all("[data-lights]"));
  document.body.classList.toggle("lighting", Boolean(source));
  all("[data-id]").forEach((item) => item.classList.toggle("lit", ids.has(item.dataset.id)));
}
for (const source of all("[data-lights]")) {
  source.addEventListener("click", () => light(isPressed(source) ? null : source));
}
for (const node of all("svg [role=button]")) {
  node.addEventListener("keydown", (event) => event.key === "Enter" && node.dispatchEvent(new Event("click")));
}

// data-tab shows the data-panels of the same name.
for (const tab of all("[data-tab]")) {
  tab.addEventListener("click", () => {
    light(null);
    press(tab, all("[data-tab]"));
    all("[data-panel]").forEach((panel) => (panel.hidden = panel.dataset.panel !== tab.dataset.tab));
  });
}

// One slider drives all the videos. data-frame jumps to a frame, and data-path has a ring's place in each frame.
const slider = document.querySelector("#frame");
if (slider) {
  const videos = all("video"), clock = videos.at(-1), fps = Number(slider.dataset.fps), play = all("#play")[0];
  const rings = all("[data-path]").map((ring) => [ring, JSON.parse(ring.dataset.path)]);
  const show = (frame) => {
    slider.value = frame;
    document.body.style.setProperty("--now", `${(100 * frame) / Math.max(slider.max, 1)}%`);
    for (const [ring, path] of rings) {
      const place = path[Math.min(frame, path.length - 1)] ?? [0, 0, 0];
      ["cx", "cy", "r"].forEach((name, index) => ring.setAttribute(name, place[index]));
    }
  };
  const seek = (frame) => {
    for (const video of videos) {
      video.pause();
      video.currentTime = (Math.min(frame, video.dataset.frames - 1) + 0.5) / fps;
    }
    show(frame);
  };
  const follow = () => {
    play.textContent = clock.paused ? "Play" : "Pause";
    if (!clock.paused) requestAnimationFrame(follow);
    if (!clock.paused || clock.ended) show(Math.min(Math.floor(clock.currentTime * fps), slider.max));
  };
  play.addEventListener("click", () => {
    const wasPaused = clock.paused, frame = wasPaused && slider.value === slider.max ? 0 : Number(slider.value);
    seek(frame);
    if (wasPaused) videos.forEach((video) => frame < video.dataset.frames - 1 && video.play().catch(() => {}));
  });
  clock.addEventListener("play", follow);
  slider.addEventListener("input", () => seek(Number(slider.value)));
  all("[data-frame]").forEach((item) => item.addEventListener("click", () => seek(Number(item.dataset.frame))));
  videos.forEach((video) => (video.controls = false));
  seek(Number(slider.value));
}

// The errors: one data-filter in each group, a search, and so many at a time.
const search = document.querySelector("#search");
if (search) {
  const AT_A_TIME = 50, rows = all("[data-tags]"), more = all("#more")[0];
  let limit = AT_A_TIME;
  const refresh = (newLimit) => {
    limit = newLimit;
    const tags = all("[data-filter]").filter(isPressed).map((item) => item.dataset.filter).filter(Boolean);
    const text = search.value.toLowerCase();
    const fits = (row) => tags.every((tag) => row.dataset.tags.split(" ").includes(tag));
    const found = rows.filter((row) => fits(row) && row.textContent.toLowerCase().includes(text));
    const shown = new Set(found.slice(0, limit));
    rows.forEach((row) => (row.hidden = !shown.has(row)));
    all("#count")[0].textContent = `${found.length} of ${rows.length}`;
    more.hidden = found.length <= limit;
  };
  for (const filter of all("[data-filter]")) {
    filter.addEventListener("click", () => {
      press(filter, all("[data-filter]", filter.parentElement));
      refresh(AT_A_TIME);
    });
  }
  search.addEventListener("input", () => refresh(AT_A_TIME));
  more.addEventListener("click", () => refresh(limit + AT_A_TIME));
  refresh(limit);
}
