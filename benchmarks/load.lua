-- wrk script: POST the lines of a file in rotation, and print the result as JSON.
local requests, request_count = {}, 0
local mean_delay_ms = tonumber(os.getenv("MEAN_DELAY_MS") or 0)

function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end

-- Defining delay() sends every request through wrk's timer, so it is defined only when needed.
if mean_delay_ms > 0 then
  function delay()
    return math.random(0, 2 * mean_delay_ms)
  end
end

function request()
  request_count = request_count + 1
  return requests[request_count % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"requests_per_second": %f, "p50_ms": %f, "p99_ms": %f, "failure_count": %d}\n',
    (summary.requests - errors.status) / summary.duration * 1e6,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout))
end
