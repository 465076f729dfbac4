-- Deletes all eight possible large-field texts of a record. It is used when the old record is not available
-- to say which large fields it had, as after an expiry.
local function forget_large(large, record_name)
  local stem = record_name .. ':'
  redis.call('HDEL', large, stem .. '0', stem .. '1', stem .. '2', stem .. '3', stem .. '4', stem .. '5',
    stem .. '6', stem .. '7')
end
