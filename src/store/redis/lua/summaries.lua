-- Renews the caller's leases on the given shards of one Redis process, and returns a five-byte summary of
-- each shard, from which the caller can tell whether the feed has changed. summary.rs describes the bytes.
local prefix, caller, tags, rank = unpack(ARGV)
local now, summaries = milliseconds(), {}
local MUST_POLL = string.rep('\0', 5)
local OTHER_HOLDS, CALLER_HOLDS, OTHER_RECOVERS = 1, 2, 3

local function summary(tag)
  local stem = string.format('%s:{%d}:', prefix, tag)
  local feed, lease = stem .. 'feed', read_lease(stem .. 'lease', now)
  if lease.age >= TAKE_OVER_AFTER then
    return MUST_POLL
  elseif lease.holder == caller then
    renew_if_due(feed, lease, now)
  end
  local state = lease.holder == caller and CALLER_HOLDS or OTHER_HOLDS
  -- A caller that outranks the holder takes the lease with its next poll.
  if lease.rank < rank then
    return MUST_POLL
  elseif lease.recovery ~= '' then
    -- A front end that has sent its rank, and does not lead the recovery, has nothing to do until it ends.
    if state == CALLER_HOLDS or not string.find(lease.present, caller, 1, true) then
      return MUST_POLL
    end
    state = OTHER_RECOVERS
  end
  return struct.pack('>BI4', state, time_of(newest_id(feed)) % 2 ^ 32)
end

for at = 1, #tags, 2 do
  -- `summary` raises an error if the shard has no feed yet, or if the cluster is moving the shard's keys to
  -- another node. The caller is then told to poll that shard.
  local is_here, bytes = pcall(summary, (struct.unpack('>H', tags, at)))
  summaries[#summaries + 1] = is_here and bytes or MUST_POLL
end
return table.concat(summaries)
