-- Stores one chunk of an attachment (the networks of a block list). A new attachment expires after 10 minutes
-- unless edit_items.lua stores its item, which makes it permanent.
local attachment, STAGED_SECONDS = KEYS[1], 600
local is_kept = redis.call('TTL', attachment) == -1
redis.call('HSET', attachment, ARGV[1], ARGV[2])
if not is_kept then
  redis.call('EXPIRE', attachment, STAGED_SECONDS)
end
return 1
