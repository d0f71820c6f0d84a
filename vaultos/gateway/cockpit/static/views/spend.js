// Cost and tokens, by day and by model.

import { get } from "../api.js";
import { day, empty, h } from "../dom.js";
import { live, page } from "./page.js";

const dollars = (amount) => (amount > 0 && amount < 0.005 ? "<$0.01" : `$${amount.toFixed(2)}`);
const compact = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 })
  .format;
const dateOf = (row) => day(new Date(`${row.day}T12:00`));
const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);

const MEASURES = {
  Cost: { value: (row) => row.known_cost_usd, format: dollars },
  Tokens: { value: (row) => row.input_tokens + row.output_tokens, format: compact },
};

export function spend(signal) {
  let chosen;
  return page(
    "Spend",
    "What this profile used on this device in the last 30 days. Costs are estimates.",
    live(
      signal,
      () => get("spend"),
      ({ days, models, budget }, reload) => {
        if (!models.length)
          return empty("Nothing used yet", "Each reply from a model is counted here.");
        const cost = sum(days, MEASURES.Cost.value);
        chosen ??= cost ? "Cost" : "Tokens";
        const figure = (label, value, note) =>
          h("div", h("dt", label), h("dd", value, note && h("small", note)));
        const choices = Object.keys(MEASURES).map((name) =>
          h(
            "button.quiet",
            {
              "aria-pressed": String(name === chosen),
              "data-focus": name,
              onclick() {
                chosen = name;
                reload();
              },
            },
            name,
          ),
        );
        const cells = (tag, ...values) =>
          h(
            "tr",
            values.map((value) => h(tag, value)),
          );
        const rows = models.map((row) =>
          cells(
            "td",
            row.model,
            compact(row.input_tokens),
            compact(row.output_tokens),
            row.cost_usd === null ? "unknown" : dollars(row.cost_usd),
          ),
        );
        return [
          h(
            "dl.figures",
            figure(
              "Today",
              dollars(days.at(-1).known_cost_usd),
              budget !== null && `of ${dollars(budget)}`,
            ),
            figure("30 days", dollars(cost)),
            figure("Tokens", compact(sum(days, MEASURES.Tokens.value))),
          ),
          chart(days, MEASURES[chosen], choices),
          h(
            "table.models",
            h("thead", cells("th", "Model", "In", "Out", "Cost")),
            h("tbody", rows),
          ),
          days.some((row) => row.cost_usd === null) &&
            h(
              "p.notice",
              "Some replies have no known cost. They are left out here, and a budget counts them high.",
            ),
        ];
      },
    ),
  );
}

function chart(days, { value, format }, choices) {
  const most = Math.max(...days.map(value)) || 1;
  const unit = Math.max(10 ** Math.floor(Math.log10(most)), 0.01);
  const top = unit * [1, 2, 4, 6, 8, 10].find((step) => step * unit >= most);
  const caption = h("figcaption");
  const describe = (row) => `${dateOf(row)}: ${format(value(row))}`;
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
