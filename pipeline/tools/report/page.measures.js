// What the graph can be coloured by. A node's `value` may be absent, and its `weight` grows with its harm.

const byDecibels = (key) => ({
  value: (node) => node.accuracy?.[key],
  weight: (db) => (db === model.accuracy.exact ? 0 : 10 ** (-db / 20)), // the noise's amplitude
  text: (db) => decibels(db, " dB"),
  ends: ["clean", "noisy"],
  inDecibels: true,
});
const MEASURES = {
  own: { title: "own error", ...byDecibels("own_snr_db") },
  total: { title: "error so far", ...byDecibels("snr_db") },
  clipped: {
    title: "clipped values",
    value: (node) => node.accuracy?.clipped,
    weight: (part) => part,
    text: (part) => `${share(part)} clipped`,
    ends: ["none", "most"],
  },
  time: {
    title: "time",
    value: (node) => node.us || null,
    weight: (us) => us,
    text: (us) => `${micros(us)} µs`,
    ends: ["fast", "slow"],
  },
};
for (const each of Object.values(MEASURES)) {
  const weights = nodes.map(each.value).map((value) => (isPresent(value) ? each.weight(value) : 0));
  const most = weights.reduce((a, b) => Math.max(a, b), 0) || 1;
  each.heats = weights.map((weight) => weight / most);
}
const FIRST_MEASURE = model.accuracy ? "own" : "time";
let measure = null;

const heat = (i) => `${Math.round(100 * measure.heats[i])}%`;
const figure = (node) => (isPresent(measure.value(node)) ? measure.text(measure.value(node)) : "");
