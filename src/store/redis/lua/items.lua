-- Shared start of the scripts for moderation's items. It creates the items' hash and their change log if
-- either is missing.
local items, log = KEYS[1], KEYS[2]

-- The hash always has a marker field with an empty name. If the marker is missing, Redis has lost the items,
-- so the log is deleted too. Every front end then finds that its position in the log is gone, reads all the
-- items, and writes back those that Redis lacks.
if redis.call('HSETNX', items, '', '') == 1 then
  redis.call('DEL', log)
end
-- A new log gets a placeholder entry, so that every reader has an entry id to use as its position.
if redis.call('EXISTS', log) == 0 then
  redis.call('XADD', log, '*', '', '')
end
