-- Calls `write` for each write of a batch, and returns their replies. `write` is given the time, the numbers of
-- keys and of arguments that come before those of its write, and must publish before it changes anything else.
-- Its reply is nil if it returns false or fails. The caller then sends that write by itself, to a script that
-- knows every case.
local function each_write(key_count, argument_count, write)
  local replies, now = {}, microseconds()
  for n = 1, #KEYS / key_count do
    local keys, arguments = (n - 1) * key_count, (n - 1) * argument_count
    record_key, feed = KEYS[keys + 1], KEYS[keys + 2]
    name, position, wants_unread = ARGV[arguments + 1], ARGV[arguments + 2], ARGV[arguments + 3] == '1'
    -- Each write has a time of its own, by which front ends tell the feed's entries apart.
    local has_run, reply = pcall(write, now + n, keys, arguments)
    replies[n] = has_run and reply
  end
  return replies
end
