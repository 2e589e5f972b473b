"use strict";
const details = document.getElementById("details");

function show(topic) {
  const chosen = document.getElementById(`topic-${topic}`) ?? details.firstElementChild;
  for (const section of details.children) section.hidden = section !== chosen;
  for (const item of document.querySelectorAll("#topics [data-topic], #map [data-topic]")) {
    item.classList.toggle("open", `topic-${item.dataset.topic}` === chosen.id);
  }
  details.scrollTop = 0;
}

document.addEventListener("click", (event) => {
  const item = event.target.closest("[data-topic]");
  if (!item) return;
  show(item.dataset.topic);
  history.replaceState(null, "", `#${item.dataset.topic}`);
  // On a narrow screen the details stand below the map, out of sight.
  if (getComputedStyle(details).position !== "sticky") details.scrollIntoView();
});

details.addEventListener("mouseover", (event) => {
  const topic = event.target.dataset.topic;
  if (topic) event.target.title = document.querySelector(`#map .t${topic} title`).textContent;
});

show(location.hash.slice(1));
