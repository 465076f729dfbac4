-- Returns the time that each named record has left, or -1 for one that has just been found
-- expired and unlisted. KEYS are the feed and the large fields, then each record and its index.
local feed, large, left = KEYS[1], KEYS[2], {}
for n, name in ipairs(ARGV) do
  left[n] = redis.call('PTTL', KEYS[2 * n + 1])
  if left[n] == -2 then
    left[n] = redis.call('ZREM', KEYS[2 * n + 2], name) == 1 and -1 or -2
    forget_large(large, name)
    publish_removal(feed, 'E', name)
  end
end
return left
