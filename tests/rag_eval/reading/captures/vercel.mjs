// Prints the trace of an agent of Vercel's AI SDK. capture.py runs it, and serves the model.
import { createOpenAI } from "@ai-sdk/openai";
import { LegacyOpenTelemetry, OpenTelemetry } from "@ai-sdk/otel";
import { JsonTraceSerializer } from "@opentelemetry/otlp-transformer";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry, stepCountIs, tool } from "ai";
import { z } from "zod";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
registerTelemetry(process.argv[2] === "vercel-legacy" ? new LegacyOpenTelemetry() : new OpenTelemetry());
const search = tool({
  inputSchema: z.object({ query: z.string() }),
  execute: async ({ query }) => {
    if (query === "broken") throw Object.assign(new Error("the index is down"), { stack: "" });
    return ["Refunds can be requested within 30 days of delivery.", "Shipping to Norway takes five working days."];
  },
});
await generateText({
  model: createOpenAI().chat("gpt-4o"),
  prompt: "How long do I have to ask for a refund?",
  tools: { search },
  stopWhen: stepCountIs(5),
});
console.log(new TextDecoder().decode(JsonTraceSerializer.serializeRequest(exporter.getFinishedSpans())));
