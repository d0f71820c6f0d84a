// Evaluates JavaScript expressions, read as JSON from stdin, beside Dataview's library build.
const fs = require("fs");

const inner = "{ ...exports, Values, DateTime, Duration, normalizeDuration, Link }";
const source = `${fs.readFileSync(process.argv[2], "utf8")}\n;return ${inner};`;
const library = new Function("exports", "require", source)({}, () => ({}));
const { EXPRESSION, QUERY_LANGUAGE, Values, DateTime, Duration, normalizeDuration } = library;

const DIFFERENCE = ["years", "months", "days", "hours", "minutes", "seconds", "milliseconds"];
const between = (a, b) => normalizeDuration(a.diff(b, DIFFERENCE));
const text = value => Values.toString(value);

// The value of a literal, a list or an object.
function value(source) {
  const of = node => {
    if (node.type == "list") return node.values.map(of);
    if (node.type != "object") return node.value;
    return Object.fromEntries(Object.entries(node.values).map(([key, each]) => [key, of(each)]));
  };
  return of(EXPRESSION.field.tryParse(source));
}

function typed(found) {
  if (Array.isArray(found)) return found.map(typed);
  return [Values.typeOf(found), Values.isDate(found) ? found.toMillis() : text(found)];
}

function inlineValue(source) {
  const found = EXPRESSION.inlineField.parse(source);
  return typed(found.status ? found.value : source);
}

function propertyValue(source) {
  const parsers = [EXPRESSION.date, EXPRESSION.duration, EXPRESSION.embedLink];
  return typed(parsers.map(each => each.parse(source)).find(each => each.status)?.value ?? source);
}

function tree(node) {
  switch (node.type) {
    case "literal": return typed(node.value);
    case "variable": return node.name;
    case "negated": return ["!", tree(node.child)];
    case "binaryop": return [node.op, tree(node.left), tree(node.right)];
    case "index": return ["index", tree(node.object), tree(node.index)];
    case "function": return ["call", tree(node.func), ...node.arguments.map(tree)];
    case "lambda": return ["lambda", node.arguments, tree(node.value)];
    case "list": return ["list", ...node.values.map(tree)];
    case "object": return ["object", Object.keys(node.values), ...Object.values(node.values).map(tree)];
  }
}

function from(node) {
  switch (node.type) {
    case "binaryop": return [node.op, from(node.left), from(node.right)];
    case "negate": return ["!", from(node.child)];
    case "link": return [node.direction, node.file];
    default: return [node.type, node.tag ?? node.folder ?? node.path];
  }
}

function clause(step) {
  const named = ({ name, field }) => [name, tree(field)];
  switch (step.type) {
    case "where": return ["WHERE", tree(step.clause)];
    case "limit": return ["LIMIT", tree(step.amount)];
    case "sort": return ["SORT", ...step.fields.map(f => [f.direction == "descending", tree(f.field)])];
    case "group": return ["GROUP BY", named(step.field)];
    case "flatten": return ["FLATTEN", named(step.field)];
    default: throw Error("Dataview parses a late FROM, and then refuses to run it");
  }
}

function query(source) {
  const { header, source: files, operations } = QUERY_LANGUAGE.query.tryParse(source);
  const columns = header.fields ?? (header.field ? [header.field] : []);
  return [
    header.type.toUpperCase(),
    header.showId ?? true,
    header.format ? [tree(header.format)] : columns.map(each => [each.name, tree(each.field)]),
    from(files),
    operations.map(clause),
  ];
}

const answers = JSON.parse(fs.readFileSync(0, "utf8")).map(code => {
  try {
    return eval(code) ?? null;
  } catch (error) {
    return "refused";
  }
});
console.log(JSON.stringify(answers));
