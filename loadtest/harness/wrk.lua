-- Sends the requests that wrk.py wrote, and keeps the answers for it to check.
-- Checking them here would take the core from Redis, and slow the server that is being measured.

local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds; long nanoseconds; } moment;
  int clock_gettime(int clock, moment *now);
]])

local MONOTONIC = 1
local moment = ffi.new("moment")
local requests, answers, worker

-- `done` runs in another Lua state, and can fetch only globals from this one.
sent, answered, refused, started, finished = 0, 0, 0, 0, 0

local function now()
  ffi.C.clock_gettime(MONOTONIC, moment)
  return tonumber(moment.seconds) + tonumber(moment.nanoseconds) / 1e9
end

function setup(thread)
  worker = thread
end

function init(arguments)
  -- Read each request when it is sent. Keeping a large shop's in Lua's heap would slow the load.
  requests = assert(io.open(arguments[1], "rb"))
  requests:seek("set", tonumber(arguments[3]))
  -- Overwrite the last run's answers, because new memory pages are slow in a virtual machine.
  answers = assert(io.open(arguments[2], "r+b"))
  started = now()
end

function request()
  sent = sent + 1
  if not requests:read(0) then
    requests:seek("set")
  end
  return requests:read(tonumber(requests:read()))
end

function response(status, headers, body)
  finished = now()
  if status == 200 then
    answered = answered + 1
    assert(answers:write(body, "\n"))
  else
    refused = refused + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"seconds":%f,"sent":%d,"answered":%d,"failed":%d,"median_ms":%f,"p99_ms":%f}',
    worker:get("finished") - worker:get("started"),
    worker:get("sent"),
    worker:get("answered"),
    worker:get("refused") + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50) / 1000,
    latency:percentile(99) / 1000
  ))
end
