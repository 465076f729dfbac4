-- Reads a shard's feed after the caller's position, and takes or renews the shard's lease if the caller
-- should hold it. It begins a recovery if the shard has had an outage, or if Redis has lost feed entries that
-- the caller has already read. `PollRequest` and `PollReply` in feed.rs describe the arguments and the reply.
local feed, lease_key, large = unpack(KEYS)
local position, caller, count, rank, known_recovery, presence, read_times = unpack(ARGV)
-- An outage that begins within this many milliseconds of the end of the previous one is recorded as part of
-- it.
local FLAPPING = 10000

local now = milliseconds()

-- Returns the entries that the caller has not read, in a feed that has lost the caller's position. During a failover,
-- other front ends may have written to this primary while the caller still followed the old one, so such an entry may
-- be older than the position. This walks back from the newest entry to the last one that both primaries had. Returns
-- nil if the caller's memory or the feed does not reach back that far.
local function read_after_loss()
  local is_read, remembered = {}, 0
  for time in string.gmatch(read_times, '%d+') do
    is_read[tonumber(time)], remembered = true, remembered + 1
  end
  local first_time, first_number = tonumber(string.match(read_times, '%d+')), number_of(position) - remembered + 1
  local start = '+'
  while true do
    local before = redis.call('XREVRANGE', feed, start == '+' and '+' or '(' .. start, '-', 'COUNT', 1)[1]
    before = before and before[1]
    if not before then
      return number_of(start) == 1 and redis.call('XRANGE', feed, start, '+', 'COUNT', count) or nil
    elseif is_read[time_of(before)] or (time_of(before) < first_time and number_of(before) < first_number) then
      return redis.call('XRANGE', feed, start, '+', 'COUNT', count)
    elseif time_of(before) < first_time then
      return nil
    end
    start = before
  end
end

local function read_feed()
  local entries = position ~= '' and redis.call('XRANGE', feed, position, '+', 'COUNT', count + 1) or {}
  if entries[1] and entries[1][1] == position then
    table.remove(entries, 1)
    return 'follows', entries
  end
  -- A placeholder field makes sure that the hash of large fields exists. While a cluster moves a slot, it
  -- refuses any script that names a missing key.
  redis.call('HSETNX', large, '', '')
  local oldest = redis.call('XRANGE', feed, '-', '+', 'COUNT', 1)[1]
  oldest = oldest and oldest[1] or publish(feed, nil, microseconds(), '')
  -- The caller's position is not in the feed. If all the entries are later than the position, that is normal trimming,
  -- unless the feed has begun again because Redis was emptied.
  if position == '' or (time_of(oldest) >= time_of(position) and number_of(oldest) > 1) then
    return 'trimmed', {}
  elseif time_of(oldest) >= time_of(position) then
    return 'lost', redis.call('XRANGE', feed, '-', '+', 'COUNT', count)
  elseif read_times == '' then
    return 'needs_read_times', {}
  end
  entries = read_after_loss()
  return entries and 'lost' or 'trimmed', entries or {}
end

local function note_outage(length)
  local last, last_end = unpack(redis.call('HMGET', lease_key, 'outage', 'outage_end'))
  local between = now - length - (last_end or 0)
  local total = between >= 0 and between < FLAPPING and last + between + length or length
  redis.call('HSET', lease_key, 'outage', total, 'outage_end', now)
end

local function set(lease, field, value)
  if lease[field] ~= value then
    lease[field] = value
    redis.call('HSET', lease_key, field, value)
  end
end

local function keep_lease(lease, has_lost)
  local is_outage = lease.holder and lease.age >= OUTAGE_AFTER
  local is_abandoned = lease.age >= TAKE_OVER_AFTER and lease.holder ~= caller
  if is_outage then
    note_outage(lease.age)
  end
  if has_lost or is_outage or (is_abandoned and lease.recovery ~= '') then
    set(lease, 'recovery', string.format('%d', microseconds()))
    set(lease, 'holder', caller)
    set(lease, 'rank', '')
    set(lease, 'present', '')
  elseif known_recovery == lease.recovery then
    -- The caller's rank counts only if the caller knows of the current recovery (or that there is none),
    -- which shows that it has read the feed since the recovery began.
    if lease.holder == caller or is_abandoned or rank > lease.rank then
      set(lease, 'holder', caller)
      set(lease, 'rank', rank)
    end
    if lease.recovery ~= '' and not string.find(lease.present, caller, 1, true) then
      set(lease, 'present', lease.present .. caller .. presence)
    end
  end
  if lease.holder == caller then
    renew_if_due(feed, lease, now)
  end
end

local continuity, entries = read_feed()
if continuity == 'needs_read_times' then
  return false
end
local changes = {}
for n, entry in ipairs(entries) do
  changes[2 * n - 1], changes[2 * n] = entry[1], entry[2][2]
end
if continuity ~= 'follows' and #entries == 0 then
  -- The caller goes on from the newest entry, which it is given as a placeholder.
  changes = { newest_id(feed), '' }
end
local lease = read_lease(lease_key, now)
keep_lease(lease, continuity == 'lost')
return { now, lease.holder == caller and 1 or 0, lease.recovery, lease.present, continuity, changes }
