-- The Redis implementation of `_add_entry` in local.py. A script is atomic, so counts are exact across processes.
-- KEYS: one sorted set per increment, scored by time, whose members are "<weight> <deduplication key>".
-- ARGV[1]: a JSON list with, per increment, the arguments of add_entry after `key`, and then the key's TTL.
-- Returns a JSON list of retry-after seconds, with 0 for an increment within its threshold.
local function get_weight(member)
  return tonumber(string.match(member, "^%S+"))
end

local function format_score(number)
  return string.format("%.17g", number)
end

local function add_entry(key, at, member, counts_reset_at, window, threshold, cutoff, max_entries, merge_seconds)
  local start = math.max(at - window, counts_reset_at)
  local deduplication_key = string.match(member, " .*")
  local entries = redis.call("ZRANGEBYSCORE", key, "(" .. format_score(start), "(" .. format_score(at + window), "WITHSCORES")
  local total, peak, left_index, first_time = 0, 0, 1, at
  local previous_member, previous_time
  for i = 1, #entries, 2 do
    if string.match(entries[i], " .*") == deduplication_key then return 0 end
    local time = tonumber(entries[i + 1])
    total = total + get_weight(entries[i])
    if time <= at then
      peak, first_time = total, math.min(first_time, time)
      previous_member, previous_time = entries[i], time
    else
      while tonumber(entries[left_index + 1]) <= time - window do
        total, left_index = total - get_weight(entries[left_index]), left_index + 2
      end
      peak = math.max(peak, total)
    end
  end
  local weight = get_weight(member)
  if weight > 0 and peak + weight > threshold then return first_time + window - at end

  if previous_member and at - previous_time < merge_seconds then
    redis.call("ZREM", key, previous_member)
    at, member = previous_time, (get_weight(previous_member) + weight) .. deduplication_key
  end
  redis.call("ZADD", key, format_score(at), member)
  if redis.call("ZCARD", key) > 1 then
    redis.call("ZREMRANGEBYSCORE", key, "-inf", format_score(cutoff))
    local rank = redis.call("ZRANK", key, member)
    redis.call("ZREMRANGEBYRANK", key, rank + max_entries, -1)
    if rank > max_entries then redis.call("ZREMRANGEBYRANK", key, 0, rank - max_entries - 1) end
  end
  return 0
end

local retry_after_seconds = {}
for i, increment in ipairs(cjson.decode(ARGV[1])) do
  retry_after_seconds[i] = add_entry(KEYS[i], unpack(increment, 1, 8))
  redis.call("EXPIRE", KEYS[i], increment[9])
end
return cjson.encode(retry_after_seconds)
