-- Returns the reader's new position, and the messages that other front ends have sent since its old one. If
-- the reader has no position, or Redis has lost data and the stream ends before the position, this returns
-- the messages of the last second.
local stream, reader, position = KEYS[1], ARGV[1], ARGV[2]
local AT_ONCE = 4096

local follows = position ~= '' and number_of(position) <= number_of(newest_id(stream) or '0')
local start = follows and '(' .. position or milliseconds() - 1000
local messages = {}
for _, entry in ipairs(redis.call('XRANGE', stream, start, '+', 'COUNT', AT_ONCE)) do
  local sender, message = unpack(entry[2])
  position, messages[#messages + 1] = entry[1], sender ~= reader and message or nil
end
return { position, messages }
