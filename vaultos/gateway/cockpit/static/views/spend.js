// Cost and tokens, by day and by model.

import { get } from "../api.js";
import { day, empty, h } from "../dom.js";
import { live, page } from "./page.js";

const dollars = (amount) => (amount > 0 && amount < 0.005 ? "<$0.01" : `$${amount.toFixed(2)}`);
const compact = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 })
  .format;
const dateOf = (row) => day(new Date(`${row.day}T12:00`));
const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);

/** What these rows cost. A reply with no price makes that the least, and hides nothing. */
function costOf(...rows) {
  const known = sum(rows, (row) => row.known_cost_usd);
  if (rows.every((row) => row.cost_usd !== null)) return dollars(known);
  return known ? `${dollars(known)}+` : "unknown";
}

const tokensOf = (row) => row.input_tokens + row.output_tokens;
const MEASURES = {
  Cost: { value: (row) => row.known_cost_usd, format: dollars, say: costOf },
  Tokens: { value: tokensOf, format: compact, say: (row) => compact(tokensOf(row)) },
};
const UNPRICED =
  "Some replies have no known price. A + marks a sum that leaves them out. A budget counts them high.";

export function spend(signal) {
  let chosen;
  function choice(name, measure) {
    function onclick() {
      chosen = name;
      figures.redraw();
    }
    return h("button.quiet", { "aria-pressed": String(name === measure), onclick }, name);
  }
  function draw({ days, models, today, budget }) {
    if (!models.length)
      return empty("Nothing used yet", "Each reply from a model is counted here.");
    const measure = chosen ?? (days.some(MEASURES.Cost.value) ? "Cost" : "Tokens");
    const choices = Object.keys(MEASURES).map((name) => choice(name, measure));
    const figure = (label, value, note) =>
      h("div", h("dt", label), h("dd", value, note && h("small", note)));
    return [
      h(
        "dl.figures",
        figure("Today", costOf(days.at(-1)), budget !== null && `of ${dollars(budget)}`),
        figure("30 days", costOf(...days)),
        figure("Tokens", compact(sum(days, tokensOf))),
      ),
      days.some((row) => row.cost_usd === null) && h("p.notice", UNPRICED),
      byModel("Today by model", today),
      chart(days, MEASURES[measure], choices),
      byModel("30 days by model", models),
    ];
  }
  const figures = live(signal, () => get("spend"), draw);
  return page(
    "Spend",
    "What this profile used on this device in the last 30 days. Costs are estimates.",
    figures,
  );
}

function byModel(title, models) {
  const cells = (tag, ...values) =>
    h(
      "tr",
      values.map((value) => h(tag, value)),
    );
  const rows = models.map((row) =>
    cells("td", row.model, compact(row.input_tokens), compact(row.output_tokens), costOf(row)),
  );
  const head = h("thead", cells("th", "Model", "In", "Out", "Cost"));
  return h(
    "section",
    { "aria-label": title },
    h("h2.label", title),
    rows.length ? h("table.models", head, h("tbody", rows)) : h("p.notice", "Nothing yet."),
  );
}

function chart(days, { value, format, say }, choices) {
  const most = Math.max(...days.map(value)) || 1;
  const unit = Math.max(10 ** Math.floor(Math.log10(most)), 0.01);
  const top = unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= most);
  const caption = h("figcaption");
  const describe = (row) => `${dateOf(row)}: ${say(row)}`;
  const bars = days.map((row) => {
    const bar = h("i");
    bar.style.height = value(row) ? `max(2px, ${(100 * value(row)) / top}%)` : 0;
    return h(
      "li",
      { "aria-label": describe(row), onpointerenter: () => point(days.indexOf(row)) },
      bar,
    );
  });
  let at;
  function point(wanted) {
    at = Math.max(0, Math.min(wanted, days.length - 1));
    bars.forEach((bar, number) => bar.classList.toggle("pointed", number === at));
    caption.textContent = describe(days[at]);
  }
  point(days.length);
  const onkeydown = ({ key }) => point(at + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0));
  return h(
    "figure.chart",
    h("header", caption, h("div.choices", choices)),
    h(
      "div.scale",
      { "aria-hidden": "true" },
      [top, top / 2, 0].map((mark) => h("span", format(mark))),
    ),
    h("ol", { tabindex: 0, "aria-label": "By day", onkeydown }, bars),
    h(
      "div.days",
      { "aria-hidden": "true" },
      [days[0], days[days.length >> 1], days.at(-1)].map((row) => h("span", dateOf(row))),
    ),
  );
}
