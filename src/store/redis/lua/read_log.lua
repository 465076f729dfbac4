-- Reads moderation's change log after the caller's position. Returns 1, the new position and the changed
-- items. If the position is not in the log, returns 0 and the newest position, and the caller must read all
-- the items.
local position, count = ARGV[1], tonumber(ARGV[2])

local entries = position ~= '' and redis.call('XRANGE', log, position, '+', 'COUNT', count + 1) or {}
if not entries[1] or entries[1][1] ~= position then
  return { 0, newest_id(log), {} }
end
local changed = {}
for n = 2, #entries do
  position, changed[n - 1] = entries[n][1], entries[n][2]
end
return { 1, position, changed }
