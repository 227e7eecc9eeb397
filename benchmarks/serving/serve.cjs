// Runs an exported policy from JavaScript: node serve.cjs POLICY ROWS
const fs = require("node:fs");
const ort = require("onnxruntime-node");

async function main([policy, rows]) {
  const session = await ort.InferenceSession.create(policy, { intraOpNumThreads: 1 });
  const inputs = {};
  for (const [name, { type, data, dims }] of Object.entries(JSON.parse(fs.readFileSync(rows)))) {
    inputs[name] = new ort.Tensor(type, data.map((cell) => cell ?? NaN), dims);
  }
  const { data } = (await session.run(inputs))[session.outputNames[0]];
  const actions = Array.from(data, (each) => (typeof each === "bigint" ? Number(each) : each));
  console.log(JSON.stringify({ actions }));
}

main(process.argv.slice(2));
