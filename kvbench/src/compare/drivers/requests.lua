-- Requests for wrk. Arguments: WORK KEYS VALUE_BYTES PUTS_PER_TXN SEED.
--
-- Every key has the same length, so a request is built once and only its keys are changed. There
-- is no response hook, which would make wrk copy every answer: it counts 4xx and 5xx by itself.

local MARK = "@"
local parts, key_format, keys = {}, "%012d", 0
local format, random, concat = string.format, math.random, table.concat

function init(args)
  local work, value = args[1], string.rep("v", tonumber(args[3]))
  keys = tonumber(args[2])
  math.randomseed(tonumber(args[5]))

  local key, template = string.rep(MARK, 12), nil
  if work == "put" then
    template = wrk.format("PUT", "/v1/keys/" .. key, nil, value)
  elseif work == "get" then
    template = wrk.format("GET", "/v1/keys/" .. key)
  elseif work == "txn" then
    local put = format('{"op":"put","key":"%s","value":"%s"}', key, value)
    local ops = string.rep(put .. ",", tonumber(args[4]) - 1) .. put
    template = wrk.format("POST", "/v1/txn", nil, '{"ops":[' .. ops .. "]}")
  elseif work == "etcd-put" then
    -- etcd takes base64, in which any 16 digits stand for 12 bytes.
    key, key_format = string.rep(MARK, 16), "%016d"
    value = string.rep("dnZ2", math.floor(#value / 3)) .. ({ "", "dg==", "dnY=" })[#value % 3 + 1]
    template = wrk.format("POST", "/v3/kv/put", nil, format('{"key":"%s","value":"%s"}', key, value))
  end

  -- The odd parts are fixed text, and the even ones keys.
  for text in (template .. key):gmatch("(.-)" .. key) do
    parts[#parts + 1] = text
    parts[#parts + 1] = ""
  end
end

function request()
  for i = 2, #parts - 2, 2 do
    parts[i] = format(key_format, random(0, keys - 1))
  end
  return concat(parts)
end

function done(summary, latency)
  local errors, bins = summary.errors, {}
  for i = 1, #latency do
    bins[i] = format("[%d,%d]", latency(i))
  end
  print(format(
    '{"micros":%d,"answers":%d,"refused":%d,"late":%d,"broken":%d,"latency":[%s]}',
    summary.duration, summary.requests, errors.status, errors.timeout,
    errors.connect + errors.read + errors.write, concat(bins, ",")))
end
