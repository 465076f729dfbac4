-- Applies edits to moderation's items, appends each added or replaced item to the log, and returns the total
-- number of items. An attachment holds the networks of a block list.
--
-- KEYS are the items and the log, and then the attachment of each edit that replaces an item or has chunks.
-- ARGV is the log's maximum length, and then four values for each edit: its kind, key and value, and the
-- number of chunks in its attachment.
local log_length = ARGV[1]
-- The attachment of a replaced item is kept for this long, because a front end may still be reading it.
local LINGER_SECONDS = 10

local edits, last_key = {}, 2
for at = 2, #ARGV, 4 do
  local edit = { kind = ARGV[at], key = ARGV[at + 1], value = ARGV[at + 2], chunks = tonumber(ARGV[at + 3]) }
  if edit.kind == 'replace' or edit.chunks > 0 then
    last_key = last_key + 1
    edit.attachment = KEYS[last_key]
  end
  if edit.chunks > 0 and redis.call('HLEN', edit.attachment) ~= edit.chunks then
    return redis.error_reply('ERR Redis has evicted a part of a block list')
  end
  edits[#edits + 1] = edit
end

for _, edit in ipairs(edits) do
  local old = redis.call('HGET', items, edit.key)
  if edit.kind == 'delete' then
    redis.call('HDEL', items, edit.key)
  elseif not old or (edit.kind == 'replace' and old ~= edit.value) then
    redis.call('HSET', items, edit.key, edit.value)
    redis.call('XADD', log, 'MAXLEN', '~', log_length, '*', edit.key, edit.value)
  end
  if edit.kind == 'replace' then
    redis.call('EXPIRE', edit.attachment, LINGER_SECONDS, 'LT')
  elseif edit.attachment and (not old or old == edit.value) then
    redis.call('PERSIST', edit.attachment)
  end
end
return redis.call('HLEN', items) - 1
