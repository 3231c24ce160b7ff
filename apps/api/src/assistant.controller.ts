import { type AnswerChunk, AnswerQuestion } from '@app/shop';
import {
  Body,
  Controller,
  Get,
  Header,
  Headers,
  type MessageEvent,
  NotFoundException,
  Param,
  ParseIntPipe,
  Put,
  Sse,
  UseFilters,
  UseGuards,
} from '@nestjs/common';
import { InvalidInputException, Queuety } from 'queuety';
import { catchError, concatWith, defer, EMPTY, map, type Observable, throwError } from 'rxjs';
import { AdminGuard } from './admin.guard.js';
import { ASSISTANT_PAGE } from './assistant.page.js';
import { toQuestion } from './fields.js';
import { JobErrorsFilter } from './job-errors.filter.js';

@Controller('admin/assistant')
@UseGuards(AdminGuard)
@UseFilters(JobErrorsFilter)
export class AssistantController {
  constructor(private readonly queuety: Queuety) {}

  @Get()
  @Header('content-type', 'text/html; charset=utf-8')
  page(): string {
    return ASSISTANT_PAGE;
  }

  @Put()
  async ask(@Body() { question }: Record<string, unknown> = {}): Promise<{ jobId: number }> {
    return { jobId: await this.queuety.dispatch(AnswerQuestion, { question: toQuestion(question) }) };
  }

  @Sse(':id')
  async read(
    @Param('id', ParseIntPipe) id: number,
    @Headers('last-event-id') after?: string,
  ): Promise<Observable<MessageEvent>> {
    // A browser gives up after a 404, but would reconnect to an empty stream for ever.
    if ((await this.queuety.find(id))?.handler !== AnswerQuestion.name)
      throw new NotFoundException(`There is no answer ${id}.`);
    return this.queuety.stream<AnswerChunk>(id, { after }).pipe(
      map((chunk) => ({ id: String(chunk.seq), data: chunk })),
      // The page must close its EventSource at this event, or the browser reconnects.
      concatWith(
        defer(async () => ({ type: 'end', data: { status: (await this.queuety.find(id))?.status } })),
      ),
      // The stream fails when the API shuts down. Closing without an event makes the browser go on from its last chunk.
      catchError((error) => (error instanceof InvalidInputException ? throwError(() => error) : EMPTY)),
    );
  }
}
