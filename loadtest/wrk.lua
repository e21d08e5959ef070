-- Sends the requests that wrk.py wrote, and checks every answer against the right scores.

local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds; long nanoseconds; } moment;
  int clock_gettime(int clock, moment *now);
]])

local MONOTONIC, TOLERANCE = 1, 1e-9
local moment = ffi.new("moment")
local messages, asked, waiting, scores = {}, {}, {}, {}
local turn, row_pattern, worker = 0, nil, nil

-- `done` runs in another Lua state, and can fetch only globals from this one.
answered, refused, wrong, degraded, started, finished = 0, 0, 0, 0, 0, 0

local function now()
  ffi.C.clock_gettime(MONOTONIC, moment)
  return tonumber(moment.seconds) + tonumber(moment.nanoseconds) / 1e9
end

function setup(thread)
  worker = thread
end

function init(arguments)
  local requests = io.open(arguments[1], "rb")
  for line in requests:lines() do
    local length, ids = line:match("(%d+) (.+)")
    table.insert(messages, requests:read(tonumber(length)))
    table.insert(asked, ids)
  end
  if arguments[2] then
    row_pattern = '"' .. arguments[3] .. '":"([^"]+)","score":([^,}]+)'
    for line in io.lines(arguments[2]) do
      local score, id = line:match("(%S+) (.+)")
      scores[id] = tonumber(score)
    end
  end
  collectgarbage()
  started = now()
end

function request()
  turn = turn % #messages + 1
  waiting[asked[turn]] = (waiting[asked[turn]] or 0) + 1
  return messages[turn]
end

-- wrk does not say which request an answer is to, so its ids must be those of one that is waiting.
local function is_right(body)
  local ids = {}
  for id, text in body:gmatch(row_pattern) do
    local score = tonumber(text)
    if not (score and scores[id] and math.abs(score - scores[id]) <= TOLERANCE) then
      return false
    end
    ids[#ids + 1] = id
  end
  local key = table.concat(ids, ",")
  waiting[key] = (waiting[key] or 0) - 1
  return waiting[key] >= 0
end

function response(status, headers, body)
  finished = now()
  if status ~= 200 then
    refused = refused + 1
    return
  end
  answered = answered + 1
  if row_pattern and not is_right(body) then
    wrong = wrong + 1
  end
  if body:find('"degraded":true', 1, true) then
    degraded = degraded + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"seconds":%f,"answered":%d,"failed":%d,"wrong":%d,"degraded":%d,"median_ms":%f}',
    worker:get("finished") - worker:get("started"),
    worker:get("answered"),
    worker:get("refused") + errors.connect + errors.read + errors.write + errors.timeout,
    worker:get("wrong"),
    worker:get("degraded"),
    latency:percentile(50) / 1000
  ))
end
