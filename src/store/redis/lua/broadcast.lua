-- Appends a message for the other front ends to the broadcast stream, which keeps about the last 16,384
-- messages for 5 s. ARGV is the sender's id and the message.
local stream = KEYS[1]
local KEPT, LIFE = 16384, 5000

redis.call('XADD', stream, 'MAXLEN', '~', KEPT, '*', ARGV[1], ARGV[2])
redis.call('XTRIM', stream, 'MINID', '~', milliseconds() - LIFE)
redis.call('PEXPIRE', stream, LIFE)
return 1
