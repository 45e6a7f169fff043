// Draws the cells and the resources table.
const PAGE = 100;
const ROW_AXES = ["toolkit", "compiler", "host_compiler", "axes"];
const SQUARE_AXES = [...ROW_AXES, "arch"];
const form = document.getElementById("filters");
const squares = document.querySelectorAll("#grid button");

for (const usage of report.resources) usage.kernel = report.kernels[usage.kernel];
for (const used of report.cells.flatMap((cell) => cell.resources)) used[0] = report.kernels[used[0]];

function chip(status, words = status) {
  const mark = element("i", "", report.marks[status]);
  mark.setAttribute("aria-hidden", "true");
  return element("span", `chip ${status}`, mark, words);
}

function tableRow(tag, values) {
  return element("tr", "", ...values.map((value) => element(tag, "", String(value))));
}

const chosen = (axis) => form.elements[axis].value;

// One cell

function diagnosisView({ code, summary, evidence, fix }) {
  return element(
    "div",
    "diagnosis",
    element("p", "", element("b", "", code), `: ${summary}`),
    evidence.length && element("pre", "", evidence.join("\n")),
    fix && element("p", "", element("b", "", "fix"), `: ${fix}`),
  );
}

function resourcesView(resources) {
  const memory = ["spill", "stack", "shared", "constant", "code"].map((name) => `${name} bytes`);
  const head = tableRow("th", ["kernel", "arch", "registers", ...memory, "occupancy"]);
  const rows = resources.map(([kernel, arch, ...numbers]) =>
    tableRow("td", [kernel, archName(arch), ...numbers.map((number) => number ?? "unknown")]),
  );
  return element("div", "scroll", element("table", "", head, ...rows));
}

function projectTestView({ name, status, reason, seconds }) {
  const said = [`${seconds.toFixed(2)} s`, reason].filter(Boolean).join("; ");
  return element("p", "", element("code", "", name), chip(status), " ", element("small", "", said));
}

function runText({ arch, via, gpu, driver, stood_in_for: role }) {
  const text = `${archName(arch)} ${via} on ${gpu}, driver CUDA ${driver}`;
  return role ? `${text}, standing in for ${archName(role)}` : text;
}

function cellBody(cell) {
  const proofs = cell.proofs.map(([arch, status]) => chip(status, `${archName(arch)} ${status}`));
  const facts = {
    cell: [`${cell.label} `, ...proofs],
    reason: [cell.reason],
    diagnosis: cell.diagnoses.map(diagnosisView),
    elsewhere: [cell.elsewhere],
    "project's tests": cell.project_tests.map(projectTestView),
    command: [cell.command && element("pre", "", cell.command)],
    images: [cell.images.join(", ")],
    ran: [cell.ran.map(runText).join("\n")],
    resources: [cell.resources.length && resourcesView(cell.resources)],
    fuzzing: [cell.fuzz && element("pre", "", cell.fuzz)],
    notes: [cell.notes.join("\n")],
    runner: [cell.runner],
    test: [cell.location && cell.location.join(":")],
    pytest: [`${cell.outcome} in ${cell.seconds.toFixed(2)} s${cell.cached ? ", cached" : ""}`],
  };
  const pairs = Object.entries(facts)
    .filter(([, parts]) => parts.some(Boolean))
    .flatMap(([name, parts]) => [element("dt", "", name), element("dd", "", ...parts)]);
  return element("dl", "", ...pairs);
}

function cellView(cell) {
  // Under one architecture, a whole-list cell shows what it proved for that one.
  const proof = cell.proofs.find(([arch]) => chosen("arch") === `=${arch}`);
  const status = proof ? proof[1] : cell.status;
  const name = element("code", "", cell.nodeid);
  const summary = element("summary", "", chip(status), name, element("small", "", cell.cause));
  const details = element("details", "cell", summary);
  details.addEventListener("toggle", () => details.append(cellBody(cell)), { once: true });
  return details;
}

// One kernel on one architecture, across compilers

function usedView(used, least) {
  if (!used) return element("td", "");
  const [registers, spilled, stack, shared, constant, code, occupancy] = used;
  const memory = Object.entries({ stack, shared, constant, code })
    .filter(([, bytes]) => bytes)
    .map(([name, bytes]) => `${bytes} B ${name}`);
  const standsOut = spilled > least;
  return element(
    "td",
    standsOut ? "spill" : "",
    spilled && element("b", "", `${standsOut ? "\u25b2 " : ""}${spilled} B spilled`),
    `${registers} registers${occupancy ? `, ${occupancy} occupancy` : ""}`,
    element("small", "", memory.join(", ")),
  );
}

// Every compiler keeps its column under any filter, since the table is there to compare them.
function usageView(usage) {
  return element(
    "tr",
    "",
    element("th", "", element("code", "", usage.kernel), element("small", "", usage.test)),
    element("td", "", archName(usage.arch)),
    ...usage.used.map((used) => usedView(used, usage.least)),
  );
}

// Filters

function show(id, items, total, view) {
  const section = document.getElementById(id);
  section.hidden = !total;
  section.querySelector("h2 small").textContent = `${items.length} of ${total}`;
  paged(section, items, view, PAGE);
}

function isChosen(square) {
  return SQUARE_AXES.every((axis) => chosen(axis) === `=${square.dataset[axis]}`);
}

function update() {
  const words = wordsOf(chosen("text"));
  const wanted = Object.fromEntries(["status", ...SQUARE_AXES].map((axis) => [axis, chosen(axis)]));
  const fits = (axis, value) => !wanted[axis] || wanted[axis] === `=${value}`;
  const inRow = (item) => ROW_AXES.every((axis) => fits(axis, item[axis]));

  const cells = report.cells.filter(
    (cell) =>
      inRow(cell) &&
      cell.proofs.some(([arch, status]) => fits("arch", arch) && fits("status", status)) &&
      mentions(cell, words),
  );
  show("cells", cells, report.cells.length, cellView);

  const usages = report.resources.filter((each) => fits("arch", each.arch) && mentions(each, words));
  show("resources", usages, report.resources.length, usageView);

  for (const square of squares) square.setAttribute("aria-pressed", isChosen(square));
}

function clear() {
  form.reset();
  update();
}

for (const square of squares) {
  square.addEventListener("click", () => {
    if (isChosen(square)) return clear();
    form.reset();
    for (const axis of SQUARE_AXES) form.elements[axis].value = `=${square.dataset[axis]}`;
    update();
    form.scrollIntoView({ block: "center" });
  });
}
whenChanged(form, update);
document.getElementById("clear").addEventListener("click", clear);
document
  .querySelector("#resources thead")
  .append(tableRow("th", ["kernel", "arch", ...report.rows]));
update();
