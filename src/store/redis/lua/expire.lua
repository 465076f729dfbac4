-- Returns the time that each named record has left, or -1 for one that has just been found
-- expired and unlisted. KEYS are the feed, then each record and its index.
local feed, left = KEYS[1], {}
for n, name in ipairs(ARGV) do
  left[n] = redis.call('PTTL', KEYS[2 * n])
  if left[n] == -2 then
    left[n] = redis.call('ZREM', KEYS[2 * n + 1], name) == 1 and -1 or -2
    publish_removal(feed, 'E', name)
  end
end
return left
